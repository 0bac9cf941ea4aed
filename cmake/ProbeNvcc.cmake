# Sets `usable` to whether there is an nvcc that can build Penstock, and says why not. CMake's
# check_language gives no reason, and would remember a refusal after the toolkit is installed.
function(penstock_probe_nvcc usable)
  set(${usable} OFF PARENT_SCOPE)
  if(CMAKE_CUDA_COMPILER)
    set(nvcc "${CMAKE_CUDA_COMPILER}")
  elseif(DEFINED ENV{CUDACXX})
    set(nvcc "$ENV{CUDACXX}")
  else()
    find_program(nvcc nvcc PATHS /usr/local/cuda/bin NO_CACHE)
  endif()
  if(NOT nvcc)
    message(STATUS "Penstock: no nvcc on PATH or in /usr/local/cuda/bin")
    return()
  endif()

  execute_process(COMMAND "${nvcc}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(NOT banner MATCHES "release ([0-9.]+)")
    message(WARNING "${nvcc} does not run as nvcc, so this build is for the CPU only.")
    return()
  elseif(CMAKE_MATCH_1 VERSION_LESS oldest_cuda)
    message(WARNING "${nvcc} is CUDA ${CMAKE_MATCH_1} and Penstock needs ${oldest_cuda} or later, so "
                    "this build is for the CPU only. CUDACXX names another nvcc.")
    return()
  endif()

  set(host_compiler "")
  if(DEFINED ENV{CUDAHOSTCXX})
    set(host_compiler "-ccbin=$ENV{CUDAHOSTCXX}")
  elseif(CMAKE_CUDA_HOST_COMPILER)
    set(host_compiler "-ccbin=${CMAKE_CUDA_HOST_COMPILER}")
  endif()
  # CUDA's headers check the host compiler's version, so preprocessing is enough.
  execute_process(COMMAND "${nvcc}" ${host_compiler} -std=c++20 -x cu -E /dev/null
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE reason)
  if(failed)
    message(WARNING "${nvcc} rejects the host compiler, so this build is for the CPU only. "
                    "CUDAHOSTCXX names another compiler. nvcc says:\n${reason}")
    return()
  endif()

  set(ENV{CUDACXX} "${nvcc}")
  set(${usable} ON PARENT_SCOPE)
endfunction()
