target_sources(treefold PRIVATE op.cpp op_codec.cpp op_fields.cpp)
target_sources(treefold PRIVATE
  checker.cpp
  functions.cpp
  lexer.cpp
  listing.cpp
  literals.cpp
  parser.cpp
  printer.cpp
)
