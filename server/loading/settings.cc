// Protobuf's parser needs the whole schema, so this walks the tokens of its text format instead.
#include "tilewire/server/loading/settings.h"

#include <fstream>
#include <map>
#include <system_error>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/base/file_descriptor.h"
#include "tilewire/server/base/limits.h"
#include "tilewire/wire/protobuf_versions.h"

namespace tilewire::server {
namespace {

using google::protobuf::io::Tokenizer;

struct ConfigFields {
  std::set<std::string> names;  // Of the outermost fields.
  std::map<std::string, std::string> parameters;
};

absl::StatusOr<std::string> ReadSmallFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return Invalid(LastSystemError());
  std::string text(kMiB, '\0');
  text.resize(static_cast<size_t>(file.read(text.data(), kMiB).gcount()));
  if (!file.eof()) return Invalid("it is larger than ", FormatBytes(kMiB));
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

absl::StatusOr<ConfigFields> ReadFields(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
  google::protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  wire::FirstError error;
  Tokenizer tokens(&stream, &error);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);

  ConfigFields fields;
  std::vector<std::string> open;  // For each open bracket the field that it belongs to.
  std::string field;              // The last one that was named.
  std::map<std::string, std::string> entry;
  while (tokens.Next() && error.text.empty()) {
    const Tokenizer::Token& token = tokens.current();
    const bool in_parameters = !open.empty() && open.front() == "parameters";
    if (token.type == Tokenizer::TYPE_IDENTIFIER && tokens.previous().text != ":") {
      field = token.text;
      if (open.empty()) fields.names.insert(field);
    } else if (token.type == Tokenizer::TYPE_STRING && in_parameters) {
      Tokenizer::ParseStringAppend(token.text, &entry[field]);
    } else if (token.text == "{" || token.text == "[" || token.text == "<") {
      open.push_back(std::exchange(field, ""));
    } else if (token.text == "}" || token.text == "]" || token.text == ">") {
      if (open.empty())
        return Invalid("line ", token.line + 1, " closes a bracket that is not open");
      if (open.back() != "value" && entry.contains("key")) {
        fields.parameters[entry["key"]] = entry["string_value"];
        entry.clear();
      }
      open.pop_back();
    }
  }
  if (!error.text.empty()) return Invalid(error.text);
  if (!open.empty()) return Invalid("it ends inside ", Quoted(open.front()));
  return fields;
}

}  // namespace

absl::StatusOr<ModelSettings> ReadSettings(const std::filesystem::path& file) {
  ModelSettings settings;
  if (std::error_code missing; !std::filesystem::is_regular_file(file, missing)) return settings;
  absl::StatusOr<ConfigFields> fields = ReadFields(file);
  if (!fields.ok()) return ModelSettings{.unreadable = std::string(fields.status().message())};

  settings.ignored = std::move(fields->names);
  settings.ignored.erase("parameters");
  for (const auto& [key, value] : fields->parameters) {
    if (key == "math") {
      if (value != "strict" && value != "fast") {
        return Invalid(file.string(), ": math is ", Quoted(value), ", not strict or fast");
      }
      settings.math = value == "fast" ? Math::kFast : Math::kStrict;
    } else if (key == "shape") {
      settings.shapes = absl::StrSplit(value, ' ', absl::SkipEmpty());
    } else {
      settings.ignored.insert("parameters." + key);
    }
  }
  return settings;
}

}  // namespace tilewire::server
