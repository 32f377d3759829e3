resource "proxmox_storage_directory" "images" {
  id      = "isos"
  path    = "/srv/isos"
  content = ["iso", "vztmpl"]
  shared  = false
}
