//! Which arguments of which functions are paths. A string anywhere else is never treated as a path.

use anvil_policy::Access::{self, Enter, MakeDirectory, Read, Write};

/// What a function does with a path.
#[derive(Clone, Copy)]
pub enum PathUse {
    Always(Access),
    /// Reads or writes, depending on the `mode` argument at this position.
    ByMode(usize),
    /// Only asks whether the path exists.
    TestsExistence,
}

/// A parameter that takes a path.
pub struct PathArgument {
    pub position: usize,
    /// The keywords by which it may be passed.
    pub keywords: &'static [&'static str],
    pub usage: PathUse,
}

/// The names that various libraries give to their path parameter.
const PATH_KEYWORDS: &[&str] = &[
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
const READS: &[PathArgument] = &[PathArgument { position: 0, keywords: PATH_KEYWORDS, usage: PathUse::Always(Read) }];
const WRITES: &[PathArgument] = &[PathArgument { position: 0, keywords: PATH_KEYWORDS, usage: PathUse::Always(Write) }];

/// The path parameters of a function, given its full name.
pub fn of_function(symbol: &str) -> &'static [PathArgument] {
    let Some((module, name)) = symbol.rsplit_once('.') else { return &[] };
    match (module, name) {
        ("builtins" | "io" | "codecs" | "gzip" | "bz2" | "lzma" | "tarfile" | "wave", "open")
        | ("io", "FileIO")
        | ("zipfile", "ZipFile") => &[PathArgument { position: 0, keywords: PATH_KEYWORDS, usage: PathUse::ByMode(1) }],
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
        ("os", "mkdir" | "makedirs") => {
            &[PathArgument { position: 0, keywords: PATH_KEYWORDS, usage: PathUse::Always(MakeDirectory) }]
        }
        ("os", "chdir") => &[PathArgument { position: 0, keywords: PATH_KEYWORDS, usage: PathUse::Always(Enter) }],
        ("os", "rename" | "replace") | ("shutil", "move") => &[
            PathArgument { position: 0, keywords: &["src"], usage: PathUse::Always(Write) },
            PathArgument { position: 1, keywords: &["dst"], usage: PathUse::Always(Write) },
        ],
        ("shutil", "copy" | "copy2" | "copyfile" | "copytree") => &[
            PathArgument { position: 0, keywords: &["src"], usage: PathUse::Always(Read) },
            PathArgument { position: 1, keywords: &["dst"], usage: PathUse::Always(Write) },
        ],
        ("os.path", "exists" | "isfile" | "isdir") | ("os", "access") => {
            &[PathArgument { position: 0, keywords: PATH_KEYWORDS, usage: PathUse::TestsExistence }]
        }
        _ => &[],
    }
}

/// The path parameters of a method on an object of unknown type, such as a data frame or a figure.
pub fn of_method(name: &str) -> &'static [PathArgument] {
    match name {
        "to_csv" | "to_excel" | "to_json" | "to_parquet" | "to_feather" | "to_pickle" | "to_html" | "to_markdown"
        | "to_latex" | "to_xml" | "to_stata" | "savefig" | "tofile" | "save" => WRITES,
        _ => &[],
    }
}

/// What a method of `pathlib.Path` does to the path itself.
pub fn of_path_method(name: &str) -> Option<PathUse> {
    Some(match name {
        "open" => PathUse::ByMode(0),
        "read_text" | "read_bytes" | "iterdir" | "glob" | "rglob" | "walk" => PathUse::Always(Read),
        "write_text" | "write_bytes" | "touch" | "unlink" | "rmdir" | "chmod" | "rename" | "replace" => {
            PathUse::Always(Write)
        }
        "mkdir" => PathUse::Always(MakeDirectory),
        "exists" | "is_file" | "is_dir" => PathUse::TestsExistence,
        _ => return None,
    })
}
