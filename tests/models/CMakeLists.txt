paddle_dp_test(models *_test.cc)
target_link_libraries(models_test PRIVATE PaddleDP::programs paddle_dp_launcher nlohmann_json::nlohmann_json PkgConfig::libarchive ZLIB::ZLIB)
add_dependencies(models_test paddle-launch train-mnist train-word2vec train-gpt train-lstm train-ctr train-resnet
  train-bert paddle-dp-tokenize paddle-dp-check paddle-dp-bench)

# Whole recipes on the real data.
paddle_dp_test(recipes recipes.cc)
target_link_libraries(recipes_test PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(recipes_test paddle-launch train-mnist)
set_tests_properties(recipes PROPERTIES LABELS long)
paddle_dp_not_sanitized(recipes_test)
