"""Turn exports and tables into posts, and count every record that gives none.

A file passes through these modules in order:

    documents   finds the files in a folder or archive, and decodes text
    tables      opens a file as a table of rows
    exports     chooses the files to read, and recognises a platform's export
    records     turns a row into a record, with `cells` to read each value
    collector   turns records into posts, without repeats or private posts

Every other module reads one platform. To add a format, write a module that defines a
`records.Export`, and name it in the table at the top of `exports`.
"""
