# libdyseg exports the namespace dyseg alone: functions, classes' tables, and variables. A variable that were shared
# without its guard would be constructed twice.
set(script ${PROJECT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${script} CONTENT "{ global: _ZN5dyseg*; _ZNK5dyseg*; _ZN[OR]5dyseg*; _ZT?N5dyseg*; _ZZN5dyseg*; _ZGVN5dyseg*; _ZGVZN5dyseg*;
  local: *; };")
target_link_options(dyseg PRIVATE -Wl,--version-script=${script} $<$<BOOL:${DYSEG_STAND_INS}>:-Wl,--no-as-needed>)
set_property(TARGET dyseg APPEND PROPERTY LINK_DEPENDS ${script})

# On a CPU without AVX2, the loader then refuses the library before any of its code runs.
include(CheckLinkerFlag)
check_linker_flag(CXX "-Wl,--fatal-warnings;-Wl,-z,x86-64-v3" DYSEG_MARKS_INSTRUCTION_SET)
if(DYSEG_MARKS_INSTRUCTION_SET)
  target_link_options(dyseg PRIVATE -Wl,-z,x86-64-v3)
endif()
