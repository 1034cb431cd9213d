# Which architectures a local build takes, with scripts in the place of nvidia-smi and nvcc. Run with -DWORK=<folder>.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../../cmake/LocalGpus.cmake)

function(write_program name text)
  file(WRITE ${WORK}/${name} "#!/bin/sh\n${text}\n")
  file(CHMOD ${WORK}/${name} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endfunction()

function(expect expected nvidia_smi)
  write_program(nvidia-smi "${nvidia_smi}")
  dyseg_local_architectures(found ${WORK}/nvcc)
  if(NOT found STREQUAL expected)
    message(SEND_ERROR "after '${nvidia_smi}', expected '${expected}', found '${found}'")
  endif()
endfunction()

set(ENV{PATH} ${WORK})
write_program(nvcc "printf 'sm_100\\nsm_75\\nsm_80\\nsm_86\\nsm_90\\n'")
expect("86;75" "printf '8.6\\n7.5\\n8.6\\n'")
expect("100" "echo 12.0")
expect("" "echo 6.1")
expect("" "echo 'NVML library version: 580.95'; exit 18")
