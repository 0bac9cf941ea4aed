add_library(fuzz-targets STATIC arrays.cpp configuration.cpp datagrams.cpp packets.cpp records.cpp
            sequence_header.cpp tables.cpp vita49.cpp)
target_link_libraries(fuzz-targets PUBLIC penstock_service penstock_plugins PkgConfig::Libav)

add_executable(test-fuzz seeded_test.cpp)
target_link_libraries(test-fuzz PRIVATE fuzz-targets GTest::gtest_main)
add_test(NAME fuzz COMMAND test-fuzz)
set_tests_properties(fuzz PROPERTIES TIMEOUT 600)

# Only `scripts/fuzz` builds it, with clang.
add_executable(penstock-fuzz EXCLUDE_FROM_ALL libfuzzer.cpp)
target_link_libraries(penstock-fuzz PRIVATE fuzz-targets ${PENSTOCK_LIBFUZZER})
