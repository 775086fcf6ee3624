target_link_libraries(treefold PRIVATE ZLIB::ZLIB)
target_sources(treefold PRIVATE
  collector.cpp file_names.cpp formats.cpp listing.cpp mapping.cpp npy.cpp npy_types.cpp npz.cpp
  safetensors.cpp save.cpp stored_tensor.cpp zip.cpp zip_member.cpp)
