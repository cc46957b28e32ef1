# Save as .github/workflows/wavelock.yml, and set two repository variables:
# WAVELOCK_URL, where the release tarball is, and WAVELOCK_SHA256, its checksum.
name: Wavelock
on: pull_request
permissions:
  contents: read
jobs:
  wavelock:
    runs-on: ubuntu-24.04
    env:
      WAVELOCK_URL: ${{ vars.WAVELOCK_URL }}
      WAVELOCK_SHA256: ${{ vars.WAVELOCK_SHA256 }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      # Not from the checkout: a change must not supply the program that judges it.
      - name: Install Wavelock
        run: |
          cd "$RUNNER_TEMP"
          curl --fail --silent --show-error --location --output wavelock.tar.gz "$WAVELOCK_URL"
          echo "$WAVELOCK_SHA256  wavelock.tar.gz" | sha256sum --check
          mkdir wavelock
          tar -xzf wavelock.tar.gz -C wavelock --strip-components 1
          echo "$PWD/wavelock/bin" >> "$GITHUB_PATH"
      - name: Check who asked for the change and who approved it
        run: |
          wave verify "origin/$GITHUB_BASE_REF"
      - name: Let the sandbox use user namespaces
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # If wave.yaml has a setup_command or a test_command, install their toolchain before this step.
      - name: Test the pipelines
        run: |
          wave test
