#pragma once

#include <iostream>

#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

// What the manual's pieces of code may take as given.
namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

extern dp::Generator rng;
extern const dp::Communicator world;
extern const nn::Sequential net, generator, critic;
extern const nn::Module model;
extern const dp::Optimizer optimizer;
extern const dp::DataParallel parallel;
extern const dp::DataLoader data, validation;
extern const dp::Task task;
extern const dp::Batch part;
extern dp::Step step;
dp::Loss loss_of(const dp::Batch& batch);
dp::Loss critic_loss(const dp::Batch& batch);
dp::Loss generator_loss(const dp::Batch& batch);
