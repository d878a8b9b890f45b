/* A library of the generation before hbldv. */
void *hlibdv_open_device(void) { return 0; }
