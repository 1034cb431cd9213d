# Writes OUTPUT, a version script that keeps the names which HEADERS declare and the symbols which OBJECTS import.
set(names detail exact)
foreach(header IN LISTS HEADERS)
  file(READ ${header} text)
  string(REGEX REPLACE "[][;]" "!" text "${text}")  # They have a meaning in lists.
  # Declarations in a namespace start in the first column.
  string(REGEX MATCHALL "\n(class|struct) [A-Za-z0-9]+ [:{]" classes "${text}")
  string(REGEX MATCHALL "\n[A-Za-z!][^\n(=]* [a-z_0-9]+\\(" functions "${text}")
  list(TRANSFORM classes REPLACE ".* ([A-Za-z0-9]+) .$" "\\1")
  list(TRANSFORM functions REPLACE ".* ([a-z_0-9]+).$" "\\1")
  list(APPEND names ${classes} ${functions})
endforeach()
list(REMOVE_DUPLICATES names)

# As the Itanium ABI spells them: first the operators, then functions, members, and a class's tables.
set(symbols "_ZN5dyseg[a-z][a-z]E*")
foreach(name IN LISTS names)
  string(LENGTH ${name} length)
  foreach(prefix IN ITEMS _ZN5dyseg _ZNK5dyseg _ZT?N5dyseg _ZN5dyseg4cuda)
    list(APPEND symbols ${prefix}${length}${name}*)
  endforeach()
endforeach()

list(FILTER OBJECTS INCLUDE REGEX "\\.o$")  # Precompiled headers are among them.
execute_process(COMMAND ${NM} --undefined-only ${OBJECTS} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " _Z[A-Z]*5dyseg[A-Za-z0-9_]*" imported "${listing}")
list(REMOVE_DUPLICATES imported)
list(JOIN symbols ";\n" symbols)
list(JOIN imported ";\n" imported)
file(WRITE ${OUTPUT} "{\nglobal:\n${symbols};\n${imported};\nlocal: *;\n};\n")
