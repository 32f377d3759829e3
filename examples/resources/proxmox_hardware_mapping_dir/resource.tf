resource "proxmox_hardware_mapping_dir" "media" {
  name = "media"
  map  = [{ node = "pve1", path = "/srv/media" }]
}
