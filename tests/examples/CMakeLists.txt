paddle_dp_test(examples *.cc)
set_property(TEST examples APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-TrainingExample.*)
add_test(NAME training_examples COMMAND examples_test --gtest_brief=1 --gtest_filter=TrainingExample.*)
set_tests_properties(training_examples PROPERTIES LABELS long TIMEOUT 600)
target_compile_definitions(examples_test PRIVATE PADDLE_DP_EXAMPLES_DIR="${PROJECT_SOURCE_DIR}/models/examples")
add_dependencies(examples_test paddle-launch
  example-collectives example-loop example-one-process example-own-gradients example-scorer example-trainer
  example-make-data example-contrastive example-gan example-own-optimizer example-pinn example-two-optimizers
  example-unet example-seq2seq)
target_link_libraries(examples_test PRIVATE PaddleDP::runtime)
foreach(optional IN ITEMS example-solver example-heat-c example-dot-fortran)
  if(TARGET ${optional})
    add_dependencies(examples_test ${optional})
  endif()
endforeach()
