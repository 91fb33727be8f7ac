suites += {'train': [files('test_gradient_value.c', 'test_gradients.c', 'test_growth.c', 'test_optimizers.c'), []]}
