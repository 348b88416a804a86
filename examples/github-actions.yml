# Copy to .github/workflows/dataset.yml. A tag publishes the labels only if the gate passes.
#
# Variables: AGREEGATE_URL, AGREEGATE_PROJECT, and AGREEGATE_PACKAGE, the wheel or Git URL that pip installs.
# Secret: AGREEGATE_TOKEN, an admin token for that one project.
name: dataset

on:
  push:
    tags: ["data-*"]

permissions:
  contents: write

jobs:
  publish:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"

      - run: pip install "$AGREEGATE_PACKAGE"
        env:
          AGREEGATE_PACKAGE: ${{ vars.AGREEGATE_PACKAGE }}

      # Any exit but 0 ends the job here.
      - name: Release the labels
        env:
          AGREEGATE_URL: ${{ vars.AGREEGATE_URL }}
          AGREEGATE_PROJECT: ${{ vars.AGREEGATE_PROJECT }}
          AGREEGATE_TOKEN: ${{ secrets.AGREEGATE_TOKEN }}
        run: |
          agreegate release "$AGREEGATE_PROJECT" "$GITHUB_REF_NAME" --data-version "$GITHUB_SHA" --output labels.csv --bundle bundle.zip --card card.md --junit gate.xml

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" labels.csv bundle.zip --notes-file card.md --repo "$GITHUB_REPOSITORY"

      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: gate
          path: gate.xml
