//! Which arguments of which calls are paths. A string anywhere else is only a string.

use anvil_policy::Access::{self, Enter, MakeDirectory, Read, Write};

#[derive(Clone, Copy)]
pub enum Use {
    Always(Access),
    /// As the `mode` argument, at this position, says.
    ByMode(usize),
    /// Only asks whether it exists.
    Test,
}

/// An argument's position, the keywords that may name it, and what is done to the path.
pub type PathArgument = (usize, &'static [&'static str], Use);

const ANY: &[&str] = &[
    "file",
    "filename",
    "fname",
    "fp",
    "path",
    "name",
    "top",
    "io",
    "filepath_or_buffer",
    "path_or_buf",
    "path_or_buffer",
    "excel_writer",
    "buf",
];
const READS: &[PathArgument] = &[(0, ANY, Use::Always(Read))];
const WRITES: &[PathArgument] = &[(0, ANY, Use::Always(Write))];

pub fn of_function(symbol: &str) -> &'static [PathArgument] {
    let Some((module, name)) = symbol.rsplit_once('.') else { return &[] };
    match (module, name) {
        ("builtins" | "io" | "codecs" | "gzip" | "bz2" | "lzma" | "tarfile" | "wave", "open")
        | ("io", "FileIO")
        | ("zipfile", "ZipFile") => &[(0, ANY, Use::ByMode(1))],
        ("os", "listdir" | "scandir" | "walk")
        | ("numpy", "load" | "loadtxt" | "genfromtxt" | "fromfile")
        | ("openpyxl", "load_workbook")
        | ("pandas", "read_csv" | "read_table" | "read_fwf" | "read_excel" | "read_json" | "read_xml" | "read_html")
        | ("pandas", "read_parquet" | "read_feather" | "read_orc" | "read_pickle" | "read_stata" | "ExcelFile")
        | ("PIL.Image", "open")
        | ("matplotlib.pyplot" | "matplotlib.image", "imread") => READS,
        ("os", "remove" | "unlink" | "rmdir" | "removedirs" | "chmod" | "chown" | "utime" | "truncate" | "mkfifo")
        | ("shutil", "rmtree")
        | ("logging", "FileHandler")
        | ("numpy", "save" | "savetxt" | "savez" | "savez_compressed")
        | ("pandas", "ExcelWriter")
        | ("xlsxwriter", "Workbook")
        | ("matplotlib.pyplot" | "matplotlib.image", "imsave" | "savefig") => WRITES,
        ("os", "mkdir" | "makedirs") => &[(0, ANY, Use::Always(MakeDirectory))],
        ("os", "chdir") => &[(0, ANY, Use::Always(Enter))],
        ("os", "rename" | "replace") | ("shutil", "move") => {
            &[(0, &["src"], Use::Always(Write)), (1, &["dst"], Use::Always(Write))]
        }
        ("shutil", "copy" | "copy2" | "copyfile" | "copytree") => {
            &[(0, &["src"], Use::Always(Read)), (1, &["dst"], Use::Always(Write))]
        }
        ("os.path", "exists" | "isfile" | "isdir") | ("os", "access") => &[(0, ANY, Use::Test)],
        _ => &[],
    }
}

/// For a method of an object of unknown type, such as a table or a figure.
pub fn of_method(name: &str) -> &'static [PathArgument] {
    match name {
        "to_csv" | "to_excel" | "to_json" | "to_parquet" | "to_feather" | "to_pickle" | "to_html" | "to_markdown"
        | "to_latex" | "to_xml" | "to_stata" | "savefig" | "tofile" | "save" => WRITES,
        _ => &[],
    }
}

/// What a method of `pathlib.Path` does to the path itself.
pub fn of_path_method(name: &str) -> Option<Use> {
    Some(match name {
        "open" => Use::ByMode(0),
        "read_text" | "read_bytes" | "iterdir" | "glob" | "rglob" | "walk" => Use::Always(Read),
        "write_text" | "write_bytes" | "touch" | "unlink" | "rmdir" | "chmod" | "rename" | "replace" => {
            Use::Always(Write)
        }
        "mkdir" => Use::Always(MakeDirectory),
        "exists" | "is_file" | "is_dir" => Use::Test,
        _ => return None,
    })
}
