# Copy into .gitlab-ci.yml. A tag publishes the labels only if the gate passes.
#
# Variables: AGREEGATE_URL, AGREEGATE_PROJECT, and AGREEGATE_PACKAGE, the wheel or Git URL that pip installs.
# Masked and protected: AGREEGATE_TOKEN, an admin token for that one project.
stages: [release, publish]

release-labels:
  stage: release
  image: python:3.14
  rules:
    - if: $CI_COMMIT_TAG =~ /^data-/
  script:
    - pip install "$AGREEGATE_PACKAGE"
    # Any exit but 0 fails this job, and the next never starts.
    - agreegate release "$AGREEGATE_PROJECT" "$CI_COMMIT_TAG" --data-version "$CI_COMMIT_SHA" --output labels.csv --bundle bundle.zip --card card.md --junit gate.xml
  artifacts:
    when: always
    paths: [labels.csv, bundle.zip, card.md]
    reports:
      junit: gate.xml

publish-labels:
  stage: publish
  image: python:3.14
  needs: [release-labels]
  rules:
    - if: $CI_COMMIT_TAG =~ /^data-/
  script:
    - |
      for file in labels.csv bundle.zip card.md; do
        curl --fail --header "JOB-TOKEN: $CI_JOB_TOKEN" --upload-file "$file" \
          "$CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/labels/$CI_COMMIT_TAG/$file"
      done
