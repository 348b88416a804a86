"""Sample selection and annotator assignment."""
