"""Tables that people save: text files and workbooks."""
