"""The files that decide how a project is built, upgraded and governed."""

import re

CI = re.compile(
    r"""(?ix)
    (^|/) \.(github|gitea|forgejo)/(workflows|actions)/
    | (^|/) \.(ci|circleci|buildkite|gitlab|woodpecker|tekton|teamcity|semaphore)/
    | (^|/) \.(azure-pipelines|husky|githooks)/
    | ^ci/
    | (^|/) ( [^/]*\.gitlab-ci | \.(travis|drone|woodpecker|cirrus|appveyor|pre-commit-config)
            | azure-pipelines[^/]* | bitbucket-pipelines | appveyor | cloudbuild | buildspec
            | action ) \.ya?ml$
    | (^|/) Jenkinsfile[^/]*$
    """
)
MIGRATIONS = re.compile(
    r"(?i)(^|/)((db_?)?migrations?|alembic|db/(migrate|changelog)|flyway|liquibase|drizzle)/"
    r"|(^|/)(schema\.prisma|V\d[^/]*__[^/]*\.sql|[^/]*\.(up|down)\.sql)$"
)
POLICY = re.compile(
    r"(?i)(^|/)(purrallel\.toml|CODEOWNERS|\.purrallel/.*|[^/]*\.(cedar|cedarschema|rego))$"
    r"|^\.github/(settings\.ya?ml|rulesets/.*)$"
)
