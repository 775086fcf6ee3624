target_sources(treefold PRIVATE
  op.cpp
  op_codec.cpp
  op_fields.cpp
  run.cpp
)
