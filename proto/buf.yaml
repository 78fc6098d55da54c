version: v2
lint:
  use: [STANDARD]
  except:
    # Enums are nested in their message so that JSON shows a bare word: RUNNING.
    - ENUM_VALUE_PREFIX
breaking:
  use: [FILE]
