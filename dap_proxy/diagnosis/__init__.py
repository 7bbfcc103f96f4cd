"""Why a job hangs or has crashed: its threads as plain records, and the findings that follow from them."""
