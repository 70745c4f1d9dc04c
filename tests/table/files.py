"""Writes tables in the formats that people upload."""

import io

import xlsxwriter


def parquet(frame, **options):
    buffer = io.BytesIO()
    frame.write_parquet(buffer, **options)
    return buffer.getvalue()


def arrow(frame, **options):
    return frame.write_ipc_stream(None, **options).getvalue()


def workbook(corner=(0, 0), **sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(corner[0] + index, corner[1], row)
    return buffer.getvalue()


def rows_of(table, offset, limit):
    return [row for piece in table.row_pieces(offset, limit) for row in piece]
