"""Searching, fetching from and sending to a PACS by DICOMweb, which DICOM's part 18 describes."""
