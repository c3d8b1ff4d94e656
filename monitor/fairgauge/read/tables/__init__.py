"""Files, folders and data frames as raw column batches.

Start with table.py, which opens any of them with text.py, typed.py or workbook.py. survey.py and
number_survey.py pass over a table first, to refuse what would be misread row by row.
"""
