paddle_dp_test(text tokenizer_test.cc models_test.cc generation_test.cc data_test.cc)
target_link_libraries(text_test PRIVATE PaddleDP::text_programs nlohmann_json::nlohmann_json)

paddle_dp_test(text_jobs gpt_jobs_test.cc bert_jobs_test.cc lora_jobs_test.cc)
target_link_libraries(text_jobs_test PRIVATE PaddleDP::text nlohmann_json::nlohmann_json)
add_dependencies(text_jobs_test paddle-launch paddle-dp-tokenize train-gpt train-bert)
