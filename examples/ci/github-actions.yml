# Plans the manifests in fleet/ on every pull request, and applies them on main.
# Copy it to .github/workflows/fleet.yml, and set the variables and secrets that it names.
name: fleet

on:
  pull_request:
    paths: ["fleet/**"]
  push:
    branches: [main]
    paths: ["fleet/**"]

# There is no state lock to wait for. This only keeps an older commit from being applied after a newer one.
concurrency: fleet-${{ github.ref }}

permissions:
  contents: read
  id-token: write
  pull-requests: write

jobs:
  fleet:
    runs-on: ubuntu-latest
    env:
      FLEETWARD_STATE: aws://fleetward
      SPOTINST_ACCOUNT: ${{ vars.SPOTINST_ACCOUNT }}
      SPOTINST_TOKEN: ${{ secrets.SPOTINST_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - name: Install Fleetward
        env:
          REPOSITORY: ${{ vars.FLEETWARD_REPOSITORY }}
          REVISION: ${{ vars.FLEETWARD_REVISION }}
        run: cargo install --locked --git "$REPOSITORY" --rev "$REVISION" fleetward

      # A plan reads the state and the clouds. Let the AWS role of a pull request do no more than read.
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ vars.AWS_REGION }}
          role-to-assume: ${{ github.event_name == 'push' && vars.AWS_APPLY_ROLE || vars.AWS_PLAN_ROLE }}
      - uses: google-github-actions/auth@v2
        with:
          workload_identity_provider: ${{ vars.GOOGLE_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GOOGLE_READER }}
      - uses: azure/login@v2
        with:
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          client-id: ${{ vars.AZURE_READER }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}

      - name: Plan
        if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.number }}
        run: |
          code=0
          fleetward plan -f fleet -o markdown --exit-code > plan.md || code=$?
          cat plan.md >> "$GITHUB_STEP_SUMMARY"
          if [ "$code" = 3 ]; then gh pr comment "$PULL_REQUEST" --body-file plan.md; else exit "$code"; fi

      - name: Apply
        if: github.event_name == 'push'
        # 4 means stored and under way: the deployment sits out the soaks and windows.
        run: fleetward apply -f fleet --yes --timeout 30m || [ $? = 4 ]
