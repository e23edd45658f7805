# Makes cargo's static library INPUT into OUTPUT: one object in which only the exports of SHARED are
# global. Otherwise Rust's standard library and ring would clash with another library's copies.

function(run)
  execute_process(COMMAND ${ARGV} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

run(${NM} --dynamic --defined-only ${SHARED})
string(REGEX MATCHALL "zlink_[a-z0-9_]+" options "${output}")
list(TRANSFORM options PREPEND --require-defined=)
if(STRIP)
  list(APPEND options --strip-debug)
endif()

# Section groups are dissolved, or a program's link would merge them with another library's by name.
# --gc-sections is left to that link: here it makes the weak imports of discarded code mandatory.
cmake_path(REPLACE_EXTENSION OUTPUT .o OUTPUT_VARIABLE object)
run(${LD} --relocatable --force-group-allocation ${options} ${INPUT} -o ${object})
# An LLVM linker plugin would take the embedded bitcode for the whole object.
run(${OBJCOPY} --wildcard --keep-global-symbol=zlink_* --remove-section=.llvmbc
    --remove-section=.llvmcmd ${object})
file(REMOVE ${OUTPUT})
run(${AR} crsD ${OUTPUT} ${object})
file(REMOVE ${object})
