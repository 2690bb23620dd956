#pragma once

#include <filesystem>

#include "imperative/onnx/graph.h"

// What the module `onnx` exports. Only a program that writes such a file loads ONNX's library.
extern "C" {

/// If the constants have more bytes than `most_bytes_inside`, the large ones go into a second file.
void paddle_dp_write_onnx(const paddle_dp::onnx::Graph& graph, const std::filesystem::path& path,
                          int64_t most_bytes_inside);
}
