#include "plugins/sources/samples/file_kind.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

namespace penstock {
namespace {

using namespace std::string_view_literals;
using Reader = FileKind::Reader;

struct Signature {
  std::string_view start;  ///< A `?` stands for any byte.
  FileKind kind;
  std::size_t offset = 0;
};

constexpr FileKind kWav{"a WAV file", Reader::wav};
constexpr FileKind kCapture{"a pcap capture of packets", Reader::capture};
constexpr FileKind kHdf5{"an HDF5 file", Reader::none, "export its samples as CSV, .npy or WAV"};

constexpr FileKind sound(std::string_view name) {
  return {name, Reader::none, R"(read it with type = "audio")"};
}
constexpr FileKind packed(std::string_view name) {
  return {name, Reader::none, "unpack it first"};
}
constexpr FileKind foreign(std::string_view name) {
  return {name, Reader::none, kHdf5.advice};
}
constexpr FileKind picture(std::string_view name) {
  return {name, Reader::none, R"(read it with type = "video")"};
}

constexpr auto kSignatures = std::to_array<Signature>({
    {"RIFF????WAVE", kWav},
    {"RIFX????WAVE", kWav},
    {"RF64????WAVE", kWav},
    {"BW64????WAVE", kWav},
    {"riff\x2e\x91\xcf\x11", kWav},
    {"\x93NUMPY", {"a NumPy .npy file", Reader::npy}},
    {"LabVIEW Measurement", {"a LabVIEW measurement file (LVM)", Reader::csv}},
    {"\xd4\xc3\xb2\xa1", kCapture},
    {"\xa1\xb2\xc3\xd4", kCapture},
    {"\x4d\x3c\xb2\xa1", kCapture},
    {"\xa1\xb2\x3c\x4d", kCapture},
    {"\n\r\r\n????\x4d\x3c\x2b\x1a", {"a pcapng capture of packets", Reader::capture}},
    {"\n\r\r\n????\x1a\x2b\x3c\x4d", {"a pcapng capture of packets", Reader::capture}},
    {"TDSm", foreign("a TDMS file")},
    {"TDSh", foreign("the index of a TDMS file")},
    {"MATLAB ?.? MAT-file", foreign("a MATLAB file")},
    {"\x89HDF\r\n\x1a\n", kHdf5},
    {"\x89HDF\r\n\x1a\n", kHdf5, 512},
    {"CDF\x01", foreign("a NetCDF file")},
    {"CDF\x02", foreign("a NetCDF file")},
    {"MDF     ", foreign("an ASAM MDF file")},
    {"PAR1", foreign("a Parquet file")},
    {"ARROW1", foreign("an Arrow file")},
    {"SQLite format 3", foreign("an SQLite database")},
    {"SIMPLE  =", foreign("a FITS file")},
    {"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", foreign("an Excel or other Office file")},
    {"<?xml", foreign("an XML file")},
    {"%PDF-", foreign("a PDF file")},
    {"PK\x03\x04",
     {"a ZIP archive, as .npz and .xlsx are", Reader::none,
      "unpack it, or export its samples as CSV"}},
    {"BZh?1AY&SY", packed("a bzip2 file")},
    {"\xfd\x37zXZ\0"sv, packed("an xz file")},
    {"\x28\xb5\x2f\xfd", packed("a Zstandard file")},
    {"\x04\x22\x4d\x18", packed("an LZ4 file")},
    {"7z\xbc\xaf\x27\x1c", packed("a 7-Zip archive")},
    {"Rar!\x1a\x07", packed("a RAR archive")},
    {"ustar", packed("a tar archive, as .sigmf is"), 257},
    {"fLaC", sound("a FLAC file")},
    {"OggS\0"sv, sound("an Ogg file")},
    {"ID3\x03\0"sv, sound("an MP3 file")},
    {"ID3\x04\0"sv, sound("an MP3 file")},
    {"FORM????AIF", sound("an AIFF file")},
    {"caff\0\x01"sv, sound("a CAF file")},
    {".snd\0\0"sv, sound("an AU file")},
    {"wvpk", sound("a WavPack file")},
    {"\x1a\x45\xdf\xa3", sound("a Matroska file")},
    {"\0\0\0?ftyp"sv, sound("an MP4 file")},
    {"RIFF????AVI ", sound("an AVI file")},
    {"\x89PNG\r\n\x1a\n", picture("a PNG picture")},
    {"\xff\xd8\xff???JFIF", picture("a JPEG picture")},
    {"\xff\xd8\xff???Exif", picture("a JPEG picture")},
});

bool has(std::string_view head, const Signature& signature) {
  return head.size() >= signature.offset + signature.start.size() &&
         std::ranges::equal(signature.start, head.substr(signature.offset, signature.start.size()),
                            [](char wanted, char byte) { return wanted == '?' || wanted == byte; });
}

/// Its magic number is short, so its flags and its level must be possible too.
bool is_gzip(std::string_view head) {
  return head.size() >= 10 && head.starts_with("\x1f\x8b\x08") && (head[3] & 0xe0) == 0 &&
         (head[8] & ~6) == 0;
}

}  // namespace

std::optional<FileKind> kind_by_signature(std::string_view head) {
  for (const Signature& signature : kSignatures) {
    if (has(head, signature)) return signature.kind;
  }
  if (is_gzip(head)) return packed("a gzip file");
  if (head.starts_with('{') && head.find("\"core:") != std::string_view::npos) {
    return FileKind{"SigMF metadata", Reader::none,
                    "name it NAME.sigmf-meta, and its samples NAME.sigmf-data"};
  }
  return std::nullopt;
}

std::string ending_of(const std::string& path) {
  std::string ending = std::filesystem::path(path).extension();
  for (char& letter : ending) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return ending;
}

}  // namespace penstock
