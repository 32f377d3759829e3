resource "proxmox_oci_image" "alpine" {
  node_name    = "pve1"
  datastore_id = "local"
  reference    = "registry.example.com/library/alpine:3"
}
