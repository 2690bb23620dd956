#pragma once

#include <array>
#include <filesystem>

#include <paddle_dp/encryption.h>
#include <paddle_dp/error.h>

#include "executor/checkpoint/manifest.pb.h"

namespace paddle_dp {

inline constexpr uint32_t checkpoint_format_version = 2;
inline constexpr const char* manifest_file = "manifest.pb";

/// Each tensor of a training state is named "<section>/<name>". A section has files of its own.
inline constexpr std::array<std::string_view, 5> checkpoint_sections{"model", "optimizer", "extras", "companions",
                                                                     "tables"};

/// The section that a file of any version belongs to, such as "model" for "model-00003.safetensors".
inline std::string section_of_file(const std::string& name) { return name.substr(0, name.find_first_of("-.")); }

/// A tensor's name without its section.
inline std::string shown_name(const std::string& name) { return name.substr(name.find('/') + 1); }

/// A checkpoint that is not as it was written, so that an older one should be tried.
class DamagedCheckpoint : public FileError {
 public:
  using FileError::FileError;
};

/// A checkpoint that a later release has written.
class NewerFormat : public FileError {
 public:
  using FileError::FileError;
};

/// The contents of a manifest file.
std::string seal_manifest(const stored::Manifest& manifest);
/// The way back. It throws `DamagedCheckpoint`, or `NewerFormat`, naming the checkpoint `path`.
stored::Manifest open_manifest(const std::string& bytes, const std::string& path);

}  // namespace paddle_dp
