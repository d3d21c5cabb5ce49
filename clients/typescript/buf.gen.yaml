version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    opt:
      - env=node
      - esModuleInterop=true
      - importSuffix=.js
      - oneof=unions-value
      - enumsAsLiterals=true
      - stringEnums=true
      - removeEnumPrefix=true
      - useMapType=true
      - useExactTypes=false
      - outputJsonMethods=false
      - outputServices=generic-definitions
