# Instruments the targets declared so far. Those left out compile just as in build/, so a build
# folder beside that one gets them from ccache.

set(isas "portable|avx.*|neon.*")
# Generated code belongs with the system's libraries, which are not instrumented either.
set(plain "^tilewire_(proto|inference_proto|standard_protos|stubs)$")
if(TILEWIRE_SANITIZE STREQUAL "address")
  # A null pointer faults anyway, and checks of it and of vtables double the compile time.
  set(flags -fsanitize=address,undefined -fno-sanitize=null,vptr -fno-sanitize-recover=all)
  # Kernels are unrolled, so checks in line at every access would take minutes to compile.
  set(kernel_flags -fno-sanitize=alignment,object-size,pointer-overflow
                   --param=asan-instrumentation-with-call-threshold=0)
  # Kernels that this CPU cannot run.
  file(STRINGS /proc/cpuinfo features REGEX "^(flags|Features)" LIMIT_COUNT 1)
  foreach(pair avx_vnni:avx_vnni avx512:avx512vl avx512_vnni:avx512_vnni avx512_bf16:avx512_bf16
               neon_i8mm:i8mm)
    string(REPLACE ":" ";" pair "${pair}")
    list(POP_FRONT pair isa feature)
    if(NOT features MATCHES " ${feature}( |$)")
      string(APPEND plain "|^tilewire_${isa}$")
    endif()
  endforeach()
  # The portable kernels have the same source as the vector ones, and cost the most.
  if(features MATCHES " (avx2|asimd) ")
    string(APPEND plain "|^tilewire_portable$")
  endif()
elseif(TILEWIRE_SANITIZE STREQUAL "thread")
  # Given the compiler's own macro, protobuf's headers lay maps out unlike its prebuilt library.
  set(flags -fsanitize=thread -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1 -DTW_THREAD_SANITIZER)
  # The arithmetic, which leaves all synchronization to tilewire::runtime.
  string(APPEND plain "|^tilewire_(${isas}|kernels|tensor|output|pack|gemm|ops)$")
else()
  message(FATAL_ERROR "TILEWIRE_SANITIZE is \"${TILEWIRE_SANITIZE}\", not address or thread")
endif()

foreach(target IN LISTS TILEWIRE_TARGETS)
  if(NOT target MATCHES "${plain}")
    set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS -Og ${flags})
    set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS ${flags})
    if(target MATCHES "^tilewire_(${isas})$")
      set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS ${kernel_flags})
    endif()
  endif()
endforeach()
