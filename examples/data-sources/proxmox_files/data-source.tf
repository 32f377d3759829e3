data "proxmox_files" "this" {
  node_name       = "pve1"
  datastore_id    = "local"
  content_type    = "vztmpl"
  file_name_regex = "^alpine"
}

output "templates" {
  value = data.proxmox_files.this.files[*].id
}
