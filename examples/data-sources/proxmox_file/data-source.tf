data "proxmox_file" "installer" {
  node_name    = "pve1"
  datastore_id = "local"
  content_type = "iso"
  file_name    = "debian-13.iso"
}
