#pragma once

#include <string_view>

// The names that TensorFlow gives to the parts of a SavedModel. See docs/saved-models.md.
namespace shoal::saved_model {

inline constexpr std::string_view kBinaryFile = "saved_model.pb";
inline constexpr std::string_view kTextFile = "saved_model.pbtxt";
inline constexpr std::string_view kVariablesPrefix = "variables/variables";
inline constexpr std::string_view kAssetsFolder = "assets";
inline constexpr std::string_view kExtraAssetsFolder = "assets.extra";

// The key of the signature in which TensorFlow 2 names its init op, and of that op in it.
inline constexpr std::string_view kInitOpSignature = "__saved_model_init_op";

// Whether `name`, joined to a folder, is the name of something inside that folder.
bool StaysInFolder(std::string_view name);

}  // namespace shoal::saved_model
