"""The built-in label formats. A source is read by the first that recognises it."""

from visionkit.core.label_format import LabelFormat
from visionkit.data.formats import displays, folders, tables
from visionkit.plugins.hooks import hookimpl


@hookimpl
def visionkit_label_formats() -> list[LabelFormat]:
    return [
        LabelFormat(
            name="class-folders",
            recognises=folders.has_class_folders,
            read=folders.read_class_folders,
            description="A folder per class: cat/1.jpg",
        ),
        LabelFormat(
            name="file-names",
            recognises=folders.has_labels_in_names,
            read=folders.read_file_names,
            description="The label is in each file's name: cat.12.jpg, or any pattern",
        ),
        LabelFormat(
            name="unlabelled",
            recognises=folders.is_folder,
            read=folders.read_unlabelled,
            description="Every picture in a folder, without labels",
        ),
        LabelFormat(
            name="display-digits",
            recognises=displays.is_display_file,
            read=displays.read_displays,
            description="A line per display, whose last characters label the crops 0.jpg, 1.jpg, ...",
        ),
        LabelFormat(
            name="list",
            recognises=tables.is_list,
            read=tables.read_list,
            description="A text file of 'name label' lines, or of names alone",
        ),
        LabelFormat(
            name="table",
            recognises=tables.is_table,
            read=tables.read_table,
            description="CSV, TSV or .xlsx, with a label column or one-hot columns",
        ),
    ]
