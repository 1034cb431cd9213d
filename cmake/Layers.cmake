# The source folders as targets. Their objects all end up in the one shared libdyseg.
add_library(dyseg_headers INTERFACE)
target_include_directories(dyseg_headers INTERFACE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(dyseg_headers INTERFACE fmt::fmt)
target_compile_features(dyseg_headers INTERFACE cxx_std_20)

# dyseg_add_layer(<folder> <source>...): makes the target dyseg_<folder>, whose headers are <dyseg/<folder>/...>.
function(dyseg_add_layer folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/dyseg)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/dyseg/${folder} SYMBOLIC)
  add_library(dyseg_${folder} OBJECT ${ARGN})
  target_link_libraries(dyseg_${folder} PRIVATE dyseg_headers)
  target_link_libraries(dyseg PRIVATE dyseg_${folder})
endfunction()

# dyseg_add_part(<name> <source>...): makes libdyseg_<name>.so, which loads on demand. See framework/on_demand.h.
add_custom_target(dyseg_parts)
function(dyseg_add_part name)
  add_library(dyseg_${name} MODULE ${ARGN})
  target_link_libraries(dyseg_${name} PRIVATE dyseg)
  add_dependencies(dyseg_parts dyseg_${name})
endfunction()

# dyseg_add_ops(<target> <source>...): adds files that launch kernels. With a toolkit they are compiled as CUDA, which
# gives each kernel a host and a device version.
function(dyseg_add_ops target)
  target_sources(${target} PRIVATE ${ARGN})
  if(DYSEG_HAS_CUDA AND DYSEG_STAND_INS)
    target_link_libraries(${target} PRIVATE third_party::cuda)
  elseif(DYSEG_HAS_CUDA)
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CUDA)
    # Under nvcc, fmt 9 turns off its constexpr functions and then calls them at compile time.
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-DFMT_USE_CONSTEXPR=1>")
  endif()
endfunction()
