//! Text decoding and atomic file writes.

use std::io::{self, Write};
use std::path::Path;

/// Decodes a text file to UTF-8 according to its byte-order mark.
pub fn create_text_reader(file: impl std::io::Read) -> impl std::io::Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes and syncs a temporary file with mode 0600 next to `path`, for an atomic rename.
pub(crate) fn write_temp_file(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    std::fs::create_dir_all(get_parent_directory(path))?;
    let mut file = tempfile::NamedTempFile::new_in(get_parent_directory(path))?;
    file.write_all(content)?;
    file.as_file().sync_all().map(|()| file)
}

/// Replaces a file atomically and durably. A new file has mode 0600; an existing one keeps its
/// mode.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let file = write_temp_file(path, content)?;
    path.metadata()
        .map_or(Ok(()), |metadata| file.as_file().set_permissions(metadata.permissions()))?;
    file.persist(path)?;
    sync_parent_directory(path)
}

/// Makes the directory entry of `path` durable.
pub fn sync_parent_directory(path: &Path) -> io::Result<()> {
    // Windows cannot open a directory, and does not need this sync.
    std::fs::File::open(get_parent_directory(path)).map_or(Ok(()), |directory| directory.sync_all())
}
