# Language level, warnings, instruction set and sanitizers.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)  # bin/ and lib/ can be copied away together.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_program(DYSEG_CCACHE ccache)
if(DYSEG_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let the build folders of all presets and checkouts share their objects, with debug information too.
  # The sloppiness is what ccache asks for with precompiled headers; no source uses __DATE__ or __TIME__.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros ${DYSEG_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# The two math flags change no result; they let loops with a comparison or a square root vectorise.
set(DYSEG_VECTOR_FLAGS -fno-math-errno -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND DYSEG_VECTOR_FLAGS -mavx2 -mfma)
endif()
set(DYSEG_HOST_FLAGS -Wall -Wextra -Wshadow ${DYSEG_VECTOR_FLAGS})
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND DYSEG_HOST_FLAGS -Wno-restrict -Wno-stringop-overflow)  # GCC 12 misjudges "literal" + std::string.
endif()
if(DYSEG_WERROR)
  list(APPEND DYSEG_HOST_FLAGS -Werror)
endif()
if(DYSEG_SANITIZE)
  list(APPEND DYSEG_HOST_FLAGS -O1 -g1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all
       -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address -fsanitize=undefined)
endif()
list(JOIN DYSEG_HOST_FLAGS "," joined_host_flags)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${DYSEG_HOST_FLAGS}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${joined_host_flags}>")
