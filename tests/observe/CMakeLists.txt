paddle_dp_test(observe *.cc)
