# Runs the ops and layers on inputs that check_ops.py and check_onnx_nodes.py make.
paddle_dp_program(run_ops run_ops.cc run_ops_layers.cc run_ops_networks.cc run_ops_tensors.cc)
target_link_libraries(run_ops PRIVATE PaddleDP::imperative nlohmann_json::nlohmann_json)

# The same for the optimizers, and check_methods.py.
paddle_dp_program(run_rules run_rules.cc)
target_link_libraries(run_rules PRIVATE PaddleDP::imperative)

# The same for the tokenizer and the text models.
paddle_dp_program(run_tokenizer run_tokenizer.cc)
target_link_libraries(run_tokenizer PRIVATE PaddleDP::text nlohmann_json::nlohmann_json)
paddle_dp_program(run_text_model run_text_model.cc)
target_link_libraries(run_text_model PRIVATE PaddleDP::text)
paddle_dp_not_sanitized(run_ops run_rules run_tokenizer run_text_model)

# What the exported files should give, for check_export.py.
if(TARGET paddle_dp_serving)
  paddle_dp_program(run_originals run_originals.cc)
  target_link_libraries(run_originals PRIVATE op_cases PaddleDP::text PaddleDP::serving)
  paddle_dp_not_sanitized(run_originals)
endif()
