# The package is put together in <build>/python/dyseg for the tests, and installed as it lies in a wheel.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_DOMAIN dyseg NB_SUPPRESS_WARNINGS 
  core.cpp extensions.cpp listener.cpp modules.cpp ops.cpp tensor.cpp)
foreach(library IN ITEMS nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -w)  # Our warnings are for our code.
  endif()
endforeach()
target_link_libraries(_core PRIVATE dyseg::predictor dyseg_commands)
target_include_directories(_core PRIVATE ../tools/dyseg)
add_dependencies(_core dyseg_program)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dyseg INSTALL_RPATH $ORIGIN/lib)

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dyseg)
file(GLOB sources CONFIGURE_DEPENDS dyseg/*.py)
foreach(source IN LISTS sources ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  get_filename_component(name ${source} NAME)
  file(CREATE_LINK ${source} ${CMAKE_CURRENT_BINARY_DIR}/dyseg/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  get_property(parts TARGET dyseg_parts PROPERTY MANUALLY_ADDED_DEPENDENCIES)
  set_target_properties(dyseg_program PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  set_target_properties(${parts} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _core LIBRARY DESTINATION dyseg)
  install(TARGETS dyseg_program dyseg ${parts} RUNTIME DESTINATION dyseg/bin LIBRARY DESTINATION dyseg/lib NAMELINK_SKIP)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs DESTINATION dyseg/share/dyseg)
endif()
