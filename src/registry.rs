//! Makes adding a rule, a file format or a transport one new file and one line.

/// Declares each file as a module, and lists the item of that name in each.
/// `cargo fmt` does not see these modules, so `.ci/run` hands them to rustfmt.
macro_rules! registry {
    ($(#[$doc:meta])* $visibility:vis $list:ident: [$kind:ty] = each $item:ident in $($file:ident,)*) => {
        $(mod $file;)*
        $(#[$doc])*
        $visibility static $list: &[$kind] = &[$($file::$item),*];
    };
}
