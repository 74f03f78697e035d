version: "2"
run:
  build-tags: [e2e, long]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: use-any
        - name: indent-error-flow
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # The binding turns addresses in the engine's own heap into pointers.
      - path: internal/qjs/
        linters: [govet]
        text: unsafeptr
formatters:
  enable: [gofmt]
