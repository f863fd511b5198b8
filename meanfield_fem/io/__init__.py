"""Files in and files out.

`reading` hands a file to the subpackage for its kind of data: `grids`, `meshes`, `tracks` or
`clouds`. `writing` stores any of them in the package's own container, `archive`.
"""
