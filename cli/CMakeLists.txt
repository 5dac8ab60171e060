kldiv_require(CLI11 "" libcli11-dev cli11 cli11)
kldiv_require(fmt 9 libfmt-dev fmt fmt)
kldiv_require(nlohmann_json "" nlohmann-json3-dev nlohmann_json nlohmann-json)

add_executable(kldiv_cli
  compare.cpp dataset.cpp fit.cpp html.cpp kl.cpp main.cpp options.cpp output.cpp predict.cpp train.cpp)
set_target_properties(kldiv_cli PROPERTIES OUTPUT_NAME kldiv)
target_link_libraries(kldiv_cli PRIVATE kldiv::kldiv kldiv_flags CLI11::CLI11 fmt::fmt
                                        nlohmann_json::nlohmann_json)

if(SKBUILD)
  install(TARGETS kldiv_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS kldiv_cli)
endif()
