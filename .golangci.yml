version: "2"

run:
  build-tags: [interop, bench]
  allow-parallel-runners: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    errorlint:
      errorf: false # %v is a deliberate way to keep an error's kind from its callers
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports run one way: cmd, the upper internal packages, then backup, mirror, broker and the
    # connector folders, then connectors, then the leaves. Tests may reach upwards for a server or an engine.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files:
            - "**/internal/batch/**"
            - "**/internal/kafkaclient/**"
            - "**/internal/standby/**"
            - "**/internal/store/**"
            - "!$test"
          allow: [lifeboat/internal/batch, lifeboat/internal/kafkaclient, lifeboat/internal/standby, lifeboat/internal/store]
          deny:
            - {pkg: lifeboat/, desc: a leaf package imports only other leaves}
        connector-api:
          list-mode: lax
          files: ["**/connectors/*.go", "!$test"]
          allow: [lifeboat/internal/batch, lifeboat/internal/kafkaclient, lifeboat/internal/standby, lifeboat/internal/store]
          deny:
            - {pkg: lifeboat/, desc: the connector API imports only the leaf packages}
        broker:
          list-mode: lax
          files: ["${config-path}/broker/**", "!$test"]
          allow: [lifeboat/broker, lifeboat/internal/batch, lifeboat/internal/kafkaclient, lifeboat/internal/standby, lifeboat/internal/store]
          deny:
            - {pkg: lifeboat/, desc: the broker imports none of the pipeline packages}
        pipelines:
          list-mode: lax
          files: ["${config-path}/backup/**", "${config-path}/mirror/**", "${config-path}/connectors/**", "!**/conformance/**", "!$test"]
          deny:
            - {pkg: lifeboat/broker, desc: pipelines reach the broker only over the Kafka protocol}
            - {pkg: lifeboat/internal/config, desc: imports run downwards}
            - {pkg: lifeboat/internal/console, desc: imports run downwards}
            - {pkg: lifeboat/internal/engine, desc: imports run downwards}
            - {pkg: lifeboat/internal/recovery, desc: imports run downwards}
        product:
          list-mode: lax
          files: ["!${config-path}/cmd/**", "!${config-path}/examples/**", "!${config-path}/integration/**", "!$test"]
          deny:
            - {pkg: lifeboat/cmd, desc: nothing imports the commands}
            - {pkg: lifeboat/integration, desc: the test harness is no part of the product}
            - {pkg: github.com/twmb/franz-go/pkg/kfake, desc: kfake is for tests only}
