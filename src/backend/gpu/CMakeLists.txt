target_sources(treefold PRIVATE
  access.cpp
  backend.cpp fold.cpp
  fold_source.cpp
  graph_source.cpp
  heuristic/across.cpp
  heuristic/along.cpp
  heuristic/choose.cpp
  heuristic/gathered.cpp
  heuristic/patch.cpp
  heuristic/short_rows.cpp
  heuristic/situation.cpp
  heuristic/transposed.cpp
  kernel_source.cpp
  launches.cpp
  pairs_source.cpp
  parameters.cpp
  prelude.cpp
  schedule.cpp
  stage.cpp
  stretches.cpp
  topk.cpp
  topk_passes.cpp
)

file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cl ${PROJECT_SOURCE_DIR}/src/numerics/portable/*.inc)
treefold_embed(treefold ${kernel_files})
