target_sources(treefold PRIVATE
  backend.cpp
  cluster_fallback.cpp
  fold.cpp
  codegen/expressions.cpp
  codegen/fold_source.cpp
  codegen/graph_source.cpp
  codegen/kernel_source.cpp
  codegen/words_source.cpp
  codegen/parameters.cpp
  codegen/prelude.cpp
  matmul/choose.cpp
  matmul/executable.cpp
  matmul/known_answers.cpp
  matmul/launches.cpp
  matmul/lines.cpp
  matmul/matmul.cpp
  matmul/policy.cpp
  matmul/source.cpp
  matmul/tile.cpp
  matmul/tiling.cpp
  scan/fields.cpp
  scan/scan.cpp
  scan/schedule.cpp
  scan/source.cpp
  schedule/access.cpp
  schedule/choose.cpp
  schedule/columns.cpp
  schedule/gathered.cpp
  schedule/launches.cpp
  schedule/output_transpose.cpp
  schedule/rows.cpp
  schedule/schedule.cpp
  schedule/short_rows.cpp
  schedule/slabs.cpp
  schedule/staging.cpp
  schedule/traits.cpp
  schedule/transposed.cpp
  topk/passes.cpp
  topk/topk.cpp
)

file(GLOB kernel_files CONFIGURE_DEPENDS */*.cl matmul/kernels/*
     ${PROJECT_SOURCE_DIR}/src/numerics/portable/*.inc)
treefold_embed(treefold ${kernel_files})
